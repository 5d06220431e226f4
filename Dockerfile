FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin podshare

# Only the C library and the public CA certificates: no shell and no package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/podshare /podshare
# A number, so that the kubelet can verify runAsNonRoot. podshare writes no file, so the root can be read-only.
USER 65532:65532
ENTRYPOINT ["/podshare"]
