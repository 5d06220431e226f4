//! Keeps copies in their namespaces, and rolls changes out.
