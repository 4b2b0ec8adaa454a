//! Lines of a Markdown text that are meant for muster, not for the model.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// Each line, with what follows `marker` if it starts with that. In a fenced block, such a line is only an example.
pub(super) fn lines_and_directives<'a>(
    prompt: &'a str,
    marker: &'a str,
) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    // Prompts group their parts in XML tags. Markdown would take those for HTML, and see no fence inside them.
    let markdown = if prompt.contains(marker) { prompt.replace('<', "(") } else { String::new() };
    let fenced: Vec<_> = Parser::new(&markdown)
        .into_offset_iter()
        .filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))))
        .map(|(_, range)| range)
        .collect();
    let mut fenced = fenced.into_iter().peekable();
    let mut offset = 0;
    prompt.split_inclusive('\n').map(move |line| {
        while fenced.next_if(|block| block.end <= offset).is_some() {}
        let in_fence = fenced.peek().is_some_and(|block| block.contains(&offset));
        offset += line.len();
        (line, line.strip_prefix(marker).filter(|_| !in_fence))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_fence_hides_an_include() {
        let prompt = "```ls``` lists.\n@include a\n~~~\n@include no\n~~~\n````\n```\n@include no\n````\n\n\
                      <rules>\n@include b\n```\n@include no\n```\n</rules>\n@include c";
        let names: Vec<&str> =
            lines_and_directives(prompt, "@include ").filter_map(|(_, name)| name).map(str::trim).collect();
        assert_eq!(names, ["a", "b", "c"]);
    }
}
