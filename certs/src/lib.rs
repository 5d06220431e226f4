//! The CA and serving certificate: issue, share, rotate, reload.
