//! What a request costs: tokens that follow its size, and each provider's prompt cache. No entry expires.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::Api;

pub(super) const BYTES_PER_TOKEN: usize = 4;
/// Neither provider caches a shorter prefix.
const MIN_CACHED_TOKENS: u64 = 1024;
/// Anthropic looks for an entry at a breakpoint and in the blocks before it, this many in all.
const LOOKBACK_BLOCKS: usize = 20;
/// OpenAI's hits grow in steps of this size.
const STEP_TOKENS: usize = 128;

/// The tokens that one request was billed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bill {
    /// Prompt tokens that were neither read from the cache nor charged as a write.
    pub input: u64,
    /// The reply's tokens.
    pub output: u64,
    /// Prompt tokens that were found in the cache.
    pub cache_read: u64,
    /// Prompt tokens that were put into the cache. Only Anthropic charges for that.
    pub cache_write: u64,
}

impl Bill {
    /// The whole prompt's tokens.
    pub fn prompt(self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }

    /// The cost at the prices of [`Model::metered_provider`](super::Model::metered_provider).
    pub fn dollars(self) -> f64 {
        let tokens = [self.input, self.output, self.cache_read, self.cache_write];
        tokens.iter().zip(USD_PER_MILLION).map(|(&tokens, price)| tokens as f64 * price / 1e6).sum()
    }
}

/// Input, output, cache reads and cache writes.
const USD_PER_MILLION: [f64; 4] = [3.0, 15.0, 0.3, 3.75];

/// The prices, as pi's `models.json` has them.
pub(super) fn prices(api: Api) -> Value {
    let [input, output, read, write] = USD_PER_MILLION;
    let write = if api == Api::Messages { write } else { 0.0 };
    json!({"input": input, "output": output, "cacheRead": read, "cacheWrite": write})
}

#[derive(Default)]
pub(super) struct PromptCache(HashSet<Prefix>);

/// A prompt from its start up to some point.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Prefix {
    hash: u64,
    tokens: u64,
}

impl PromptCache {
    /// The bill for a request's prompt, and the entries that it leaves once its reply has begun.
    pub fn look_up(&self, api: Api, body: &Value) -> (Bill, Vec<Prefix>) {
        match api {
            Api::Messages => self.at_breakpoints(body),
            Api::Chat | Api::Responses => self.automatically(body),
        }
    }

    pub fn store(&mut self, entries: Vec<Prefix>) {
        self.0.extend(entries.into_iter().filter(|entry| entry.tokens >= MIN_CACHED_TOKENS));
    }

    /// Anthropic's rule: tools, system prompt and messages, with an entry at each `cache_control`.
    fn at_breakpoints(&self, body: &Value) -> (Bill, Vec<Prefix>) {
        let mut prompt = Prompt::keyed_by(&[&body["model"]]);
        let mut breakpoints = Vec::new();
        let mut add = |prompt: &mut Prompt, mut block: Value| {
            if block.as_object_mut().and_then(|fields| fields.remove("cache_control")).is_some() {
                breakpoints.push(prompt.prefixes.len());
            }
            prompt.add(block.to_string().as_bytes());
        };
        [&body["tools"], &body["system"]].into_iter().flat_map(blocks).for_each(|block| add(&mut prompt, block));
        // A change of these settings keeps the entries for tools and system prompt, and loses those for messages.
        prompt.key_by(&[&body["thinking"], &body["output_config"], &body["tool_choice"]]);
        for message in body["messages"].as_array().into_iter().flatten() {
            prompt.key_by(&[&message["role"]]);
            blocks(&message["content"]).into_iter().for_each(|block| add(&mut prompt, block));
        }

        let in_reach = |&at: &usize| prompt.prefixes[..=at].iter().rev().take(LOOKBACK_BLOCKS);
        let cache_read = self.longest(breakpoints.iter().flat_map(in_reach));
        let entries: Vec<Prefix> = breakpoints.iter().map(|&at| prompt.prefixes[at]).collect();
        let cached =
            entries.last().map(|entry| entry.tokens).filter(|&tokens| tokens >= MIN_CACHED_TOKENS).unwrap_or(0);
        (Bill { input: prompt.tokens() - cached, output: 0, cache_read, cache_write: cached - cache_read }, entries)
    }

    /// OpenAI's rule: every prefix is an entry. `prompt_cache_key` picks the machine, so another key finds nothing.
    fn automatically(&self, body: &Value) -> (Bill, Vec<Prefix>) {
        let mut prompt = Prompt::keyed_by(&[&body["model"], &body["prompt_cache_key"]]);
        let parts = ["tools", "instructions", "messages", "input"].into_iter().flat_map(|field| blocks(&body[field]));
        let text: String = parts.map(|part| part.to_string()).collect();
        text.as_bytes().chunks_exact(STEP_TOKENS * BYTES_PER_TOKEN).for_each(|step| prompt.add(step));
        let cache_read = self.longest(prompt.prefixes.iter());
        let input = (text.len() / BYTES_PER_TOKEN) as u64 - cache_read;
        (Bill { input, cache_read, ..Bill::default() }, prompt.prefixes)
    }

    fn longest<'a>(&self, prefixes: impl Iterator<Item = &'a Prefix>) -> u64 {
        prefixes.filter(|prefix| self.0.contains(prefix)).map(|prefix| prefix.tokens).max().unwrap_or(0)
    }
}

/// A list's items. A string stands for one block of text.
fn blocks(content: &Value) -> Vec<Value> {
    match content {
        Value::String(text) => vec![json!({"type": "text", "text": text})],
        other => other.as_array().cloned().unwrap_or_default(),
    }
}

#[derive(Default)]
struct Prompt {
    hasher: DefaultHasher,
    prefixes: Vec<Prefix>,
}

impl Prompt {
    fn keyed_by(settings: &[&Value]) -> Self {
        let mut prompt = Self::default();
        prompt.key_by(settings);
        prompt
    }

    fn key_by(&mut self, settings: &[&Value]) {
        settings.iter().for_each(|setting| setting.to_string().hash(&mut self.hasher));
    }

    fn add(&mut self, block: &[u8]) {
        block.hash(&mut self.hasher);
        let tokens = self.tokens() + block.len().div_ceil(BYTES_PER_TOKEN) as u64;
        self.prefixes.push(Prefix { hash: self.hasher.finish(), tokens });
    }

    fn tokens(&self) -> u64 {
        self.prefixes.last().map_or(0, |prefix| prefix.tokens)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(cache: &mut PromptCache, api: Api, body: &Value) -> Bill {
        let (bill, entries) = cache.look_up(api, body);
        cache.store(entries);
        bill
    }

    /// A marked system prompt and a first message of about 2,000 tokens each, and more blocks, of which the last is marked.
    fn conversation(more_blocks: usize) -> Value {
        let (long, mark) = ("word".repeat(2000), json!({"type": "ephemeral"}));
        let mut content = vec![json!({"type": "text", "text": long})];
        content.extend(vec![json!({"type": "text", "text": "more"}); more_blocks]);
        content[more_blocks]["cache_control"] = mark.clone();
        json!({"model": "a", "system": [{"type": "text", "text": long, "cache_control": mark}],
               "messages": [{"role": "user", "content": content}]})
    }

    #[test]
    fn anthropic_finds_an_entry_within_twenty_blocks_and_under_the_same_settings() {
        let read_after_first = |body: Value| {
            let mut cache = PromptCache::default();
            let first = ask(&mut cache, Api::Messages, &conversation(0));
            assert_eq!((first.cache_write / 1000, first.prompt()), (4, first.cache_write));
            ask(&mut cache, Api::Messages, &body).cache_read / 1000
        };
        let changed = |field: &str, value: Value| {
            let mut body = conversation(1);
            body[field] = value;
            body
        };
        assert_eq!(read_after_first(conversation(19)), 4);
        assert_eq!(read_after_first(conversation(20)), 2);
        assert_eq!(read_after_first(changed("thinking", json!({"type": "adaptive"}))), 2);
        assert_eq!(read_after_first(changed("tools", json!([{"name": "read"}]))), 0);
        assert_eq!(read_after_first(changed("model", json!("b"))), 0);
    }

    #[test]
    fn openai_finds_a_long_prefix_in_steps_and_under_the_same_key() {
        let body = |key: &str, shared: usize, own: &str| {
            let content = "word".repeat(shared) + &own.repeat(2000);
            json!({"model": "a", "prompt_cache_key": key, "messages": [{"role": "user", "content": content}]})
        };
        let mut cache = PromptCache::default();
        let mut read = |body: Value| ask(&mut cache, Api::Chat, &body).cache_read;
        assert_eq!(read(body("one", 1200, "a")), 0);
        assert_eq!(read(body("one", 1200, "b")), 1152);
        assert_eq!(read(body("one", 1000, "c")), 0);
        assert_eq!(read(body("two", 1200, "a")), 0);
    }
}
