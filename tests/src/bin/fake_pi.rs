//! A stand-in for `pi --mode rpc`, for what pi cannot be made to do, and for benchmarks of muster alone.
//!
//! Words in the prompt choose what it does; with none it answers `done`.
//!
//! | Word | Effect |
//! |---|---|
//! | `fake:bytes=N` | answers with N bytes, streamed in small pieces |
//! | `fake:unstreamed` | gives its answer only whole |
//! | `fake:noise` | first prints plain text, an unknown event and a torn line |
//! | `fake:linger` | from now on ignores `abort`, SIGTERM and the end of its stdin |
//! | `fake:hold` | streams `so far`, creates the file `holding.PID`, and never finishes |
//! | `fake:crash` | streams `so far`, and exits with status 3 |
//!
//! `FAKE_PI_VERSION` is what `--version` prints.

use std::io::{self, BufRead, BufWriter, StdoutLock, Write};
use std::{env, fs, process, thread};

use serde_json::{Value, json};

const DELTA_BYTES: usize = 64;

fn main() -> io::Result<()> {
    if env::args().any(|argument| argument == "--version") {
        return writeln!(io::stdout(), "{}", env::var("FAKE_PI_VERSION").as_deref().unwrap_or("1.10.0"));
    }
    let mut pi = FakePi { out: BufWriter::new(io::stdout().lock()), manner: Manner::Obedient };
    for line in io::stdin().lock().lines() {
        pi.obey(&serde_json::from_str(&line?)?)?;
        pi.out.flush()?;
    }
    match pi.manner {
        Manner::Obedient => Ok(()),
        Manner::Lingering => loop {
            thread::park();
        },
    }
}

#[derive(PartialEq)]
enum Manner {
    Obedient,
    Lingering,
}

struct FakePi {
    out: BufWriter<StdoutLock<'static>>,
    manner: Manner,
}

impl FakePi {
    fn obey(&mut self, command: &Value) -> io::Result<()> {
        let cost = json!({"input": 1000, "output": 1000, "cacheRead": 0, "cacheWrite": 0});
        let model = json!({"provider": "lab", "id": "a", "cost": cost});
        match command["type"].as_str().unwrap_or_default() {
            _ if self.manner == Manner::Lingering => Ok(()),
            "get_state" => self.respond(command, json!({"model": model, "thinkingLevel": "off", "isStreaming": false})),
            "get_available_models" => self.respond(command, json!({"models": [model]})),
            "prompt" => {
                self.respond(command, json!({"disposition": "started"}))?;
                self.work(command["message"].as_str().unwrap_or_default())
            }
            _ => self.respond(command, json!({})),
        }
    }

    fn work(&mut self, prompt: &str) -> io::Result<()> {
        if prompt.contains("fake:linger") {
            self.manner = Manner::Lingering;
            #[cfg(unix)]
            signal_hook::flag::register(signal_hook::consts::SIGTERM, std::sync::Arc::default())?;
        }
        if prompt.contains("fake:noise") {
            self.out
                .write_all(b"plain text \xff\r\n{\"type\":\"from_the_future\"}\n{\"type\":\"message_end\",\"mess\n")?;
        }
        self.emit(json!({"type": "agent_start"}))?;
        self.emit(json!({"type": "turn_start"}))?;
        self.emit(json!({"type": "message_start", "message": {"role": "assistant", "content": []}}))?;
        if prompt.contains("fake:hold") {
            self.stream("so far")?;
            self.out.flush()?;
            return fs::write(format!("holding.{}", process::id()), "");
        }
        if prompt.contains("fake:crash") {
            self.stream("so far")?;
            self.out.flush()?;
            eprintln!("fake-pi fell over");
            process::exit(3);
        }
        let length = prompt.split_whitespace().find_map(|word| word.strip_prefix("fake:bytes=")?.parse().ok());
        let text = length.map_or_else(|| "done".to_owned(), |length| "x".repeat(length));
        if !prompt.contains("fake:unstreamed") {
            self.stream(&text)?;
        }
        self.answer(&text)
    }

    fn answer(&mut self, text: &str) -> io::Result<()> {
        let usage = json!({"input": 100, "output": 10, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": 0.11}});
        let message = json!({"role": "assistant", "content": [{"type": "text", "text": text}],
                             "provider": "lab", "model": "a", "usage": usage, "stopReason": "stop"});
        self.emit(json!({"type": "message_end", "message": message}))?;
        self.emit(json!({"type": "agent_end", "messages": [], "willRetry": false}))?;
        self.emit(json!({"type": "agent_settled", "aborted": false}))
    }

    fn stream(&mut self, ascii: &str) -> io::Result<()> {
        ascii.as_bytes().chunks(DELTA_BYTES).try_for_each(|piece| {
            let event = json!({"type": "text_delta", "contentIndex": 0, "delta": String::from_utf8_lossy(piece)});
            self.emit(json!({"type": "message_update", "assistantMessageEvent": event}))
        })
    }

    fn respond(&mut self, command: &Value, data: Value) -> io::Result<()> {
        let (id, name) = (&command["id"], &command["type"]);
        self.emit(json!({"id": id, "type": "response", "command": name, "success": true, "data": data}))
    }

    fn emit(&mut self, event: Value) -> io::Result<()> {
        writeln!(self.out, "{event}")
    }
}
