//! muster's JSON-RPC 2.0 server: one message a line, named params, calls served concurrently.

mod conversation;
mod dispatch;
mod methods;
mod params;
mod table;
mod tool;
mod transport;

pub use methods::openrpc;
pub use params::RunEvent;
pub use transport::serve;
