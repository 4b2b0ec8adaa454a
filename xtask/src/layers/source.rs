//! Reads a crate as modules, each with the paths that it names. It works on tokens, so it also sees into macro calls.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a Rust path. A module's own starts below `crate`.
pub type Segments = Vec<String>;

pub struct Crate {
    pub modules: BTreeMap<Segments, Module>,
}

#[derive(Default)]
pub struct Module {
    /// The path behind each name that a `use` brings in.
    pub imports: BTreeMap<String, Segments>,
    /// Every path in it, as written.
    pub paths: Vec<Located<Segments>>,
    /// Every string literal in it, with its quotes.
    pub strings: Vec<Located<String>>,
}

pub struct Located<T> {
    pub value: T,
    /// `FILE:LINE`.
    pub place: String,
}

impl Crate {
    /// Takes the name and the text of each file under the folder `src`.
    pub fn parse(src: &str, files: &[(String, String)]) -> Result<Self> {
        let mut scanner = Scanner::default();
        for (name, text) in files {
            scanner.file = format!("{src}/{name}");
            let tokens = text.parse().map_err(|error| anyhow!("{} is not Rust: {error}", scanner.file))?;
            let stem = name.trim_end_matches(".rs").trim_end_matches("/mod");
            let is_root = ["lib", "main"].contains(&stem);
            let module: Segments = stem.split('/').filter(|_| !is_root).map(str::to_owned).collect();
            scanner.scan(&module, tokens);
        }
        let Scanner { mut modules, test_modules, .. } = scanner;
        modules.retain(|module, _| !test_modules.iter().any(|test| module.starts_with(test)));
        Ok(Self { modules })
    }
}

#[derive(Default)]
struct Scanner {
    file: String,
    modules: BTreeMap<Segments, Module>,
    test_modules: Vec<Segments>,
}

impl Scanner {
    fn scan(&mut self, module: &Segments, tokens: TokenStream) {
        self.module(module);
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let [first, after @ ..] = rest {
            rest = match (first, after) {
                (_, [TokenTree::Group(attribute), item @ ..]) if is_punct(first, '#') => {
                    match attribute.stream().to_string().replace(' ', "") {
                        text if text == "cfg(test)" || text.starts_with("cfg(all(test,") => {
                            self.skip_test(module, item)
                        }
                        text if text.starts_with("doc=") => item,
                        _ => after,
                    }
                }
                (TokenTree::Ident(word), [name, TokenTree::Group(body), after @ ..]) if word == "mod" => {
                    self.scan(&joined(module, name), body.stream());
                    after
                }
                (TokenTree::Ident(word), [TokenTree::Group(_), after @ ..]) if word == "pub" => after,
                (TokenTree::Ident(word), _) if word == "use" => self.use_tree(module, Vec::new(), after),
                (TokenTree::Ident(_), _) => self.path(module, rest),
                (TokenTree::Group(group), _) => {
                    self.scan(module, group.stream());
                    after
                }
                (TokenTree::Literal(literal), _) if literal.to_string().contains('"') => {
                    let string = self.locate(literal.to_string(), first);
                    self.module(module).strings.push(string);
                    after
                }
                _ => after,
            };
        }
    }

    /// Passes over an item that only tests compile. Like the two below, it returns the tokens that follow.
    fn skip_test<'a>(&mut self, module: &Segments, tokens: &'a [TokenTree]) -> &'a [TokenTree] {
        let is_last = |token: &TokenTree| match token {
            TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
            _ => is_punct(token, ';'),
        };
        let (item, after) = tokens.split_at(tokens.iter().position(is_last).map_or(tokens.len(), |last| last + 1));
        if let [.., TokenTree::Ident(word), name, _] = item
            && word == "mod"
        {
            self.test_modules.push(joined(module, name));
        }
        after
    }

    fn path<'a>(&mut self, module: &Segments, tokens: &'a [TokenTree]) -> &'a [TokenTree] {
        let mut path = vec![tokens[0].to_string()];
        let mut rest = &tokens[1..];
        while let Some([TokenTree::Ident(segment), after @ ..]) = after_separator(rest) {
            path.push(segment.to_string());
            rest = after;
        }
        if path.len() > 1 {
            let path = self.locate(path, &tokens[0]);
            self.module(module).paths.push(path);
        }
        rest
    }

    /// Reads `a::b`, `a::b as c`, `a::*` or `a::{…}`, which follows `prefix`.
    fn use_tree<'a>(&mut self, module: &Segments, prefix: Segments, tokens: &'a [TokenTree]) -> &'a [TokenTree] {
        let Some((first, after)) = after_separator(tokens).unwrap_or(tokens).split_first() else { return &[] };
        if let TokenTree::Group(list) = first {
            let list: Vec<TokenTree> = list.stream().into_iter().collect();
            for branch in list.split(|token| is_punct(token, ',')) {
                self.use_tree(module, prefix.clone(), branch);
            }
            return after;
        }
        let continues = after_separator(after).is_some();
        let names_the_prefix = !continues && ["self", "*"].contains(&first.to_string().as_str());
        let path = if names_the_prefix { prefix } else { joined(&prefix, first) };
        if continues {
            return self.use_tree(module, path, after);
        }
        let name = match after {
            [TokenTree::Ident(word), alias, ..] if word == "as" => Some(alias.to_string()),
            _ => path.last().filter(|_| !is_punct(first, '*')).cloned(),
        };
        let located = self.locate(path.clone(), first);
        self.module(module).paths.push(located);
        self.module(module).imports.extend(name.map(|name| (name, path)));
        after
    }

    fn module(&mut self, path: &Segments) -> &mut Module {
        self.modules.entry(path.clone()).or_default()
    }

    fn locate<T>(&self, value: T, token: &TokenTree) -> Located<T> {
        Located { value, place: format!("{}:{}", self.file, token.span().start().line) }
    }
}

fn joined(path: &Segments, segment: &TokenTree) -> Segments {
    [path.as_slice(), &[segment.to_string()]].concat()
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

/// What follows a leading `::`.
fn after_separator(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    match tokens {
        [first, second, after @ ..] if is_punct(first, ':') && is_punct(second, ':') => Some(after),
        _ => None,
    }
}
