//! The custom resources and their pure rules.
