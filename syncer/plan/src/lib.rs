//! Observed state in, planned writes out.
