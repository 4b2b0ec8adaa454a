//! Turns a script's source into a function, with every line where it was.

use muster_core::script::Source;
use rquickjs::context::EvalOptions;
use rquickjs::{Ctx, Function};

/// A function of `(args, workflow, header)` that returns the script as an async function.
///
/// There are two, so that the script may declare these names itself. Its `meta` is assigned to `header.meta`.
pub fn compile<'js>(ctx: &Ctx<'js>, source: &Source) -> rquickjs::Result<Function<'js>> {
    let text = source.text.strip_prefix("#!").map_or_else(|| source.text.to_string(), |rest| format!("//{rest}"));
    let body = match split_at_meta(&text) {
        Some((before, declaration, after)) => format!("{before}{declaration} $header.meta ={after}"),
        None => text,
    };
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(source.file.clone());
    ctx.eval_with_options(
        format!("(function (args, workflow, $header) {{ return async function () {{ {body}\n}} }})"),
        options,
    )
}

/// Whether it is in Claude Code's dialect, which begins with `export const meta =`.
pub fn has_meta(source: &Source) -> bool {
    let text = source.text.strip_prefix("#!").map_or(&*source.text, |rest| rest.trim_start_matches(|c| c != '\n'));
    split_at_meta(text).is_some()
}

/// The comments before `export`, the `const meta =` after it, and the rest.
fn split_at_meta(text: &str) -> Option<(&str, &str, &str)> {
    let code = without_preamble(text);
    let declaration = code.strip_prefix("export")?;
    let rest =
        ["const", "meta", "="].into_iter().try_fold(declaration, |rest, word| rest.trim_start().strip_prefix(word))?;
    Some((&text[..text.len() - code.len()], &declaration[..declaration.len() - rest.len()], rest))
}

fn without_preamble(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == ';' || c == '\u{feff}');
        let parts = [("//", "\n"), ("/*", "*/"), ("'use strict", "'"), ("\"use strict", "\"")];
        match parts.iter().find_map(|(start, end)| text.strip_prefix(start)?.split_once(end)) {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}
