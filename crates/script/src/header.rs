//! Checks that a script parses, and reads its `meta`, without running it.

use muster_core::Refusal;
use muster_core::script::{MAX_SOURCE_BYTES, Source};
use rquickjs::{Context, Ctx, Function, Object, Runtime, Undefined};
use serde_json::Value;

use crate::compile::{compile, has_meta};
use crate::errors::Thrown;

const HEAP_BYTES: usize = 64 << 20;
/// This much is free on any thread.
const STACK_BYTES: usize = 768 << 10;
/// QuickJS asks whether to go on after every 10,000 jumps and calls, of which a literal has none.
const MAX_INTERRUPTS: u32 = 10;

/// Ends the script at the assignment of its `meta`.
const CATCHER: &str = "({ set meta(meta) { this.json = JSON.stringify(meta); throw 'read'; } })";

#[derive(Debug, Default, PartialEq)]
pub struct Header {
    pub name: Option<String>,
    pub description: Option<String>,
}

impl Header {
    pub fn of(source: &Source) -> Result<Self, Refusal> {
        if source.text.len() > MAX_SOURCE_BYTES {
            return Err(Source::too_large().within(&source.file));
        }
        // To JavaScript, a fence is a template that is called on an empty one.
        if source.text.trim_start().starts_with("```") {
            return Err(Refusal::new(
                &source.file,
                "it is inside a Markdown fence",
                "remove the two lines of backticks",
            ));
        }
        let no_engine = |error: rquickjs::Error| Refusal::new(&source.file, error.to_string(), "free some memory");
        let runtime = Runtime::new().map_err(no_engine)?;
        runtime.set_memory_limit(HEAP_BYTES);
        runtime.set_max_stack_size(STACK_BYTES);
        let mut interrupts = 0;
        runtime.set_interrupt_handler(Some(Box::new(move || {
            interrupts += 1;
            interrupts > MAX_INTERRUPTS
        })));
        Context::full(&runtime).map_err(no_engine)?.with(|ctx| Self::read(&ctx, source))
    }

    fn read(ctx: &Ctx, source: &Source) -> Result<Self, Refusal> {
        let script = compile(ctx, source).map_err(|error| syntax_error(Thrown::caught(ctx, &error), source))?;
        if !has_meta(source) {
            return Ok(Self::default());
        }
        let meta = meta(ctx, &script).ok().and_then(|json| serde_json::from_str::<Value>(&json).ok());
        let meta = meta.filter(Value::is_object).ok_or_else(|| {
            let hint = "write `export const meta = {name: '…', description: '…'}`, with no variables or calls";
            Refusal::new(&source.file, "its `meta` is not an object of literals", hint)
        })?;
        let text = |field: &str| meta[field].as_str().map(str::to_owned);
        Ok(Self { name: text("name"), description: text("description") })
    }
}

fn meta<'js>(ctx: &Ctx<'js>, script: &Function<'js>) -> rquickjs::Result<String> {
    let catcher: Object = ctx.eval(CATCHER)?;
    script.call::<_, Function>((Undefined, Undefined, catcher.clone()))?.call::<_, ()>(())?;
    catcher.get("json")
}

fn syntax_error(Thrown { place, message }: Thrown, source: &Source) -> Refusal {
    let lines = source.text.lines().count().max(1);
    let line = place.and_then(|place| place.rsplit_once(':')?.1.parse::<usize>().ok());
    let code = line.and_then(|line| source.text.lines().nth(line.checked_sub(1)?)).unwrap_or_default().trim_start();
    let (message, hint) = match line {
        // The parser has run into the code that we put after the script.
        Some(line) if line > lines => {
            ("its brackets do not match".to_owned(), "close each bracket, quote and comment once")
        }
        _ if code.starts_with("import") => (message, "remove it: a script has no modules, files or network"),
        _ if code.starts_with("export") => {
            (message, "export only `const meta`, as the first statement; the script itself is an async function's body")
        }
        _ => (message, "correct it; a script is plain JavaScript, with no types"),
    };
    let place = line.map_or_else(|| source.file.clone(), |line| format!("{}:{}", source.file, line.min(lines)));
    Refusal::new(place, message, hint)
}
