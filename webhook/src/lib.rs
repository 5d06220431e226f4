//! The HTTPS admission server.
