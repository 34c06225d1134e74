# Not tested: see docs/install.md.
FROM rust:1-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source/crates/rowcast --root /usr/local && strip /usr/local/bin/rowcast

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libssl3 && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/rowcast rowcast
COPY --from=build /usr/local/bin/rowcast /usr/local/bin/
USER rowcast
WORKDIR /var/lib/rowcast
VOLUME /var/lib/rowcast
EXPOSE 7432 7480
ENTRYPOINT ["rowcast"]
CMD ["serve", "--config", "/etc/rowcast/rowcast.toml"]
