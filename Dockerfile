# The image that release/build makes, for systems on which that does not run. It reads USER and ENTRYPOINT from here.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin podshare && release/rootfs target/release/podshare /rootfs

# Only the C library and the public CA certificates: no shell and no package manager.
FROM scratch
COPY --from=build /rootfs /
# A number, so that the kubelet can verify runAsNonRoot. podshare writes no file, so the root can be read-only.
USER 65532:65532
ENTRYPOINT ["/podshare"]
