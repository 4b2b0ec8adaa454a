//! One pass through a script: it takes an order, runs until it has to wait, and says what it did.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_core::script::{End, Order, Source, Turn};
use rquickjs::{Context, Ctx, Function, Module, Object, Runtime, Value};

use crate::compile::{compile, has_meta};
use crate::errors::{OWN_MODULES, Thrown, place_in};

/// Whoever has a clock sets `is_overdue` after this long.
pub const MAX_TURN_SECONDS: u64 = 5;
/// The stack that an interpreter's thread needs.
pub const THREAD_STACK_BYTES: usize = 2 * STACK_BYTES;
const STACK_BYTES: usize = 4 << 20;
const HEAP_BYTES: usize = 256 << 20;

/// Each imports only those before it.
const MODULES: [(&str, &str); 6] = [
    ("host.js", include_str!("../js/generated/host.js")),
    ("steps.js", include_str!("../js/generated/steps.js")),
    ("claude.js", include_str!("../js/generated/claude.js")),
    ("runs.js", include_str!("../js/generated/runs.js")),
    ("builtins.js", include_str!("../js/generated/builtins.js")),
    ("main.js", include_str!("../js/generated/main.js")),
];
/// Where `main.js` leaves its functions.
const ENTRY: &str = "$muster";

pub struct Interpreter {
    context: rquickjs::Result<Context>,
    is_overdue: Arc<AtomicBool>,
    file: String,
}

impl Interpreter {
    /// Once `is_overdue` is set, the script fails wherever it is, and no `catch` helps it.
    pub fn new(is_overdue: Arc<AtomicBool>) -> Self {
        let flag = Arc::clone(&is_overdue);
        let context = Runtime::new().and_then(|runtime| {
            runtime.set_memory_limit(HEAP_BYTES);
            runtime.set_max_stack_size(STACK_BYTES);
            runtime.set_interrupt_handler(Some(Box::new(move || flag.load(Ordering::Relaxed))));
            runtime.set_host_promise_rejection_tracker(Some(Box::new(track_rejection)));
            Context::full(&runtime)
        });
        Self { context, is_overdue, file: String::new() }
    }

    pub fn take(&mut self, order: &Order) -> Turn {
        if let Order::Start { source, .. } = order {
            self.file.clone_from(&source.file);
        }
        let context = match &self.context {
            Ok(context) => context,
            Err(error) => return Turn::failed(format!("{}: the interpreter cannot start: {error}", self.file)),
        };
        context.with(|ctx| match self.run(&ctx, order) {
            Ok(json) => self.read(&json),
            Err(error) => Turn::failed(self.explain(Thrown::caught(&ctx, &error))),
        })
    }

    /// What to report of a script that does not even notice `is_overdue`.
    pub fn overdue(place: &str) -> String {
        format!(
            "{place}: it has computed for over {MAX_TURN_SECONDS} s without waiting for a call; look for an endless loop from that line on"
        )
    }

    fn run(&self, ctx: &Ctx, order: &Order) -> rquickjs::Result<String> {
        if matches!(order, Order::Start { .. }) {
            install(ctx)?;
        }
        let entry: Object = ctx.globals().get(ENTRY)?;
        let order = serde_json::to_string(order).map_err(|_| rquickjs::Error::Unknown)?;
        entry.get::<_, Function>("take")?.call::<_, ()>((order,))?;
        // A promise takes up any error of a job's, but for an interrupt and a lack of memory.
        if let Err(error) = ctx.drain_jobs() {
            return Err(ctx.throw(error.into_value(ctx)?));
        }
        if self.is_overdue.load(Ordering::Relaxed) {
            return Err(rquickjs::Error::Exception);
        }
        entry.get::<_, Function>("turn")?.call(())
    }

    fn read(&self, json: &str) -> Turn {
        let unreadable =
            |error| Turn::failed(format!("{}: it passed on a value that is nested too deep ({error})", self.file));
        let mut turn: Turn = serde_json::from_str(json).unwrap_or_else(unreadable);
        if let Some(End::Failed(error)) = &mut turn.end {
            *error = with_advice(error);
        }
        turn
    }

    fn explain(&self, Thrown { place, message }: Thrown) -> String {
        let place = place.unwrap_or_else(|| self.file.clone());
        match self.is_overdue.load(Ordering::Relaxed) {
            true => Self::overdue(&place),
            false => with_advice(&format!("{place}: {message}")),
        }
    }
}

fn track_rejection<'js>(ctx: Ctx<'js>, promise: Value<'js>, reason: Value<'js>, is_handled: bool) {
    let track = ctx.globals().get::<_, Object>(ENTRY).and_then(|entry| entry.get::<_, Function>("rejected"));
    // That fails only with no stack or heap left, which the script runs into by itself.
    if track.and_then(|track| track.call::<_, ()>((promise, reason, is_handled))).is_err() {
        ctx.catch();
    }
}

/// Adds what the engine's own words leave out.
fn with_advice(error: &str) -> String {
    let lacks = |names: &[&str]| names.iter().any(|name| error.ends_with(&format!(" {name} is not defined")));
    // With no room left for an error, QuickJS throws `null`.
    if let Some(place) = error.strip_suffix(": InternalError: out of memory").or(error.strip_suffix(": null")) {
        format!("{place}: it needs more than its {} MiB of memory; keep large data in files", HEAP_BYTES >> 20)
    } else if error.ends_with("Maximum call stack size exceeded") {
        format!("{error}; look for a function that calls itself without end")
    } else if lacks(&["setTimeout", "setInterval"]) {
        format!("{error}; a script has no timers, but a call with `run: 'sleep 5'` waits")
    } else if lacks(&["require", "process", "fetch", "fs", "Buffer", "__dirname"])
        || error.contains("could not load module")
    {
        format!("{error}; a script has no Node, files, network or modules, so have a call do that")
    } else {
        error.to_owned()
    }
}

fn install<'js>(ctx: &Ctx<'js>) -> rquickjs::Result<()> {
    let native = Object::new(ctx.clone())?;
    let source = |text: &str, file: &str| Source::new(text, Some(file));
    let compile = move |ctx: Ctx<'js>, text: String, file: String| compile(&ctx, &source(&text, &file));
    native.set("compile", Function::new(ctx.clone(), compile)?)?;
    native.set("hasMeta", Function::new(ctx.clone(), move |text: String| has_meta(&source(&text, "")))?)?;
    native.set("placeIn", Function::new(ctx.clone(), place_in)?)?;
    let describe = |ctx: Ctx<'js>, thrown: Value<'js>, file: String| {
        let Thrown { place, message } = Thrown::of(&ctx, thrown);
        format!("{}: {message}", place.unwrap_or(file))
    };
    native.set("describe", Function::new(ctx.clone(), describe)?)?;
    ctx.globals().set(ENTRY, native)?;
    MODULES
        .iter()
        .try_for_each(|(name, code)| Module::evaluate(ctx.clone(), format!("{OWN_MODULES}{name}"), *code)?.finish())
}
