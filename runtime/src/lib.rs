//! What both processes need: client, watches, Lease, admin port, shutdown.
