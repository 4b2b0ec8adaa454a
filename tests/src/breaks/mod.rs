//! Finds what would break a program that was written against an older schema or command line.
//!
//! Each function takes the old and the new description, and returns one line for each break. Additions are no breaks.

mod help;
mod openrpc;
mod schema;
mod shape;

pub use self::help::{in_help, subcommands};
pub use self::openrpc::in_openrpc;
pub use self::schema::{Direction, in_schema};
