//! What a script has thrown, with its place.

use muster_core::text::excerpt;
use rquickjs::convert::Coerced;
use rquickjs::{Ctx, FromJs, Value};

/// The folder of the dialects' own modules, whose frames tell a script's author nothing.
pub const OWN_MODULES: &str = "<muster>/";

const MAX_MESSAGE_CHARS: usize = 2000;

pub struct Thrown {
    /// As `FILE:LINE`.
    pub place: Option<String>,
    pub message: String,
}

impl Thrown {
    pub fn of<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Self {
        let stack = value.as_object().and_then(|error| error.get::<_, String>("stack").ok());
        let text = match value.is_object() && !value.is_error() {
            true => ctx.json_stringify(value).ok().flatten().and_then(|json| json.to_string().ok()),
            false => Coerced::<String>::from_js(ctx, value).ok().map(|text| text.0),
        };
        // Reading it may have thrown in turn.
        ctx.catch();
        let message = excerpt(text.as_deref().unwrap_or("it threw something that cannot be shown"), MAX_MESSAGE_CHARS);
        Self { place: stack.and_then(place_in), message }
    }

    /// The exception behind an error of the engine's.
    pub fn caught(ctx: &Ctx, error: &rquickjs::Error) -> Self {
        if error.is_exception() { Self::of(ctx, ctx.catch()) } else { Self { place: None, message: error.to_string() } }
    }
}

/// The innermost frame that is a script's. QuickJS writes one as `at NAME (FILE:LINE:COLUMN)` or `at FILE:LINE:COLUMN`.
pub fn place_in(stack: String) -> Option<String> {
    let mut frames = stack.lines().filter_map(|line| line.trim().strip_prefix("at "));
    frames.find_map(|frame| {
        let location = frame.strip_suffix(')').map_or(Some(frame), |frame| Some(frame.split_once(" (")?.1))?;
        let (place, _column) = location.rsplit_once(':')?;
        (!place.starts_with(OWN_MODULES) && !place.starts_with("<input>")).then(|| place.to_owned())
    })
}
