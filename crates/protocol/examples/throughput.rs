//! How fast a recorded pi stream is framed and decoded. Run with `--release`.

use std::hint::black_box;
use std::time::Instant;

use muster_protocol::pi;

const RECORDING: &[u8] = include_bytes!("../tests/streams/rpc-tools.jsonl");
const STREAM_BYTES: usize = 64 << 20;
/// As much as one read of a pipe gives.
const CHUNK: usize = 32 << 10;
const ROUNDS: usize = 9;

fn main() {
    let stream = RECORDING.repeat(STREAM_BYTES / RECORDING.len());
    let mut rates: Vec<f64> = (0..ROUNDS).map(|_| mb_per_s(&stream)).collect();
    rates.sort_by(f64::total_cmp);
    println!(r#"{{"mb_per_s": {:.0}}}"#, rates[ROUNDS / 2]);
}

fn mb_per_s(stream: &[u8]) -> f64 {
    let began = Instant::now();
    let mut framer = pi::framer();
    for chunk in stream.chunks(CHUNK) {
        framer.push(chunk, |frame| drop(black_box(pi::decode(frame))));
    }
    stream.len() as f64 / 1e6 / began.elapsed().as_secs_f64()
}
