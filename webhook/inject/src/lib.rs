//! Pod and Shares in, JSON patch out.
