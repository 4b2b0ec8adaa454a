//! What users write: plans, agent files and settings, and the lenient reader that they share.

pub mod agent;
pub(crate) mod amount;
pub mod backend;
pub(crate) mod faults;
pub(crate) mod input;
pub mod machine;
pub mod plan;
mod restricting;
pub(crate) mod schema;
mod schema_faults;
pub(crate) mod template;
pub(crate) mod tools;
