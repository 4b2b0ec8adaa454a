//! Performs the effects that a run asks for, on this machine or on another.

pub(crate) mod local;
pub mod remote;
pub(crate) mod slots;
