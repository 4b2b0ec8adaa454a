//! Just enough HTTP and server-sent events for the agents' clients, and the chat completions API that pi speaks.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;

use serde_json::{Value, json};

use super::script::{Reply, Script};
use super::{Api, Bill, Request, Turn};

const MAX_HEAD_BYTES: u64 = 64 << 10;

/// Answers the one request of a connection.
pub(super) fn serve(stream: TcpStream, script: &Script) -> io::Result<()> {
    stream.set_nodelay(true)?;
    script.answer(&read_request(&stream)?, |reply| send(&stream, reply))
}

fn send(mut stream: &TcpStream, mut reply: Reply) -> io::Result<()> {
    let (request, turn) = (reply.request, reply.turn);
    turn.before_start.iter().for_each(|gate| gate.pass());
    sleep(turn.delay);
    if let Some(status) = turn.error_status {
        reply.end();
        write_head(stream, status, "application/json", turn)?;
        let body = turn.error_body.clone().unwrap_or_else(|| json!({"type": "error", "error": {"message": turn.text}}));
        return stream.write_all(body.to_string().as_bytes());
    }
    let mut head = Some(turn);
    let mut open = || head.take().map_or(Ok(()), |turn| write_head(stream, 200, "text/event-stream", turn));
    turn.keep_alive(|| open().and_then(|()| { stream }.write_all(request.api.ping().as_bytes())))?;
    // With no pings the head is the reply's first sign, so the cache is written before it.
    reply.begin();
    open()?;
    match request.api {
        Api::Chat => Events { stream, model: request.model() }.reply(reply),
        api => api.reply(stream, reply),
    }
}

enum Head {
    /// A proxy's client asks for a tunnel.
    Connect,
    Post {
        api: Api,
        length: u64,
        absolute_url: bool,
        key: Option<String>,
    },
}

fn read_request(mut stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut tunnelled = false;
    loop {
        match read_head(&mut reader)? {
            Head::Connect => {
                tunnelled = true;
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            }
            Head::Post { api, length, absolute_url, key } => {
                let mut body = Vec::new();
                reader.take(length).read_to_end(&mut body)?;
                return Ok(Request::new(api, serde_json::from_slice(&body)?, tunnelled || absolute_url, key));
            }
        }
    }
}

fn read_head(reader: &mut impl BufRead) -> io::Result<Head> {
    let (mut reader, mut bytes) = (reader.take(MAX_HEAD_BYTES), Vec::new());
    while !bytes.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut bytes)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut head = httparse::Request::new(&mut headers);
    head.parse(&bytes).map_err(io::Error::other)?;
    if head.method == Some("CONNECT") {
        return Ok(Head::Connect);
    }
    let header = |name| str::from_utf8(head.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name))?.value).ok();
    let length = header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
    let key = header("authorization").and_then(|value| value.strip_prefix("Bearer ")).map(str::to_owned);
    let path = head.path.unwrap_or_default();
    Ok(Head::Post { api: Api::at(path), length, absolute_url: path.starts_with("http"), key })
}

fn write_head(mut stream: &TcpStream, status: u16, content_type: &str, turn: &Turn) -> io::Result<()> {
    let own: String = turn.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("HTTP/1.1 {status} Scripted\r\nContent-Type: {content_type}\r\n{own}Connection: close\r\n\r\n");
    stream.write_all(head.as_bytes())
}

struct Events<'a> {
    stream: &'a TcpStream,
    model: &'a str,
}

impl Events<'_> {
    fn reply(&mut self, mut reply: Reply) -> io::Result<()> {
        let turn = reply.turn;
        self.delta(json!({"role": "assistant"}))?;
        let chars: Vec<char> = turn.text.chars().collect();
        for piece in chars.chunks(turn.chunk_chars.unwrap_or(usize::MAX)) {
            sleep(turn.pace);
            self.delta(json!({"content": String::from_iter(piece)}))?;
        }
        if let Some((tool, _)) = turn.calls.first() {
            self.begin_call(0, tool)?;
        }
        sleep(turn.typing);
        if let Some(gate) = &turn.before_end {
            gate.pass();
        }
        for (index, (tool, arguments)) in turn.calls.iter().enumerate() {
            if index > 0 {
                self.begin_call(index, tool)?;
            }
            self.delta(json!({"tool_calls": [{"index": index, "function": {"arguments": arguments.to_string()}}]}))?;
        }
        reply.end();
        self.finish(turn, reply.usage())
    }

    fn begin_call(&mut self, index: usize, tool: &str) -> io::Result<()> {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let id = format!("call_{}", CALLS.fetch_add(1, Ordering::Relaxed));
        self.delta(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": tool}}]}))
    }

    fn finish(&mut self, turn: &Turn, usage: Option<Bill>) -> io::Result<()> {
        let reason = turn.finish_reason.unwrap_or(if turn.calls.is_empty() { "stop" } else { "tool_calls" });
        let usage = usage.map_or(Value::Null, |bill| {
            json!({"prompt_tokens": bill.prompt(), "completion_tokens": bill.output,
                   "prompt_tokens_details": {"cached_tokens": bill.cache_read}})
        });
        self.chunk(json!({"index": 0, "delta": {}, "finish_reason": reason}), usage)?;
        self.stream.write_all(b"data: [DONE]\n\n")
    }

    fn delta(&mut self, delta: Value) -> io::Result<()> {
        self.chunk(json!({"index": 0, "delta": delta}), Value::Null)
    }

    fn chunk(&mut self, choice: Value, usage: Value) -> io::Result<()> {
        let chunk = json!({"id": "scripted", "model": self.model, "choices": [choice], "usage": usage});
        self.stream.write_all(format!("data: {chunk}\n\n").as_bytes())
    }
}
