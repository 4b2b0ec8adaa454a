//! End-to-end tests of the `muster` binary and the pi extension, on the real pi. One binary, to link once.

mod testkit;
