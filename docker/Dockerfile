# From the top of the checkout:
#   docker build -f docker/Dockerfile --target builder -t valhalla-builder .   # compiles and replays
#   docker build -f docker/Dockerfile -t valhalla .                            # audits and verifies
#   docker run --rm -v "$PWD:/work:ro" --user "$(id -u)" valhalla verify PACK --source SOURCE

FROM python:3.11-slim-bookworm AS builder
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        'g++=4:12.2.*' 'gdb=13.1-*' 'git=1:2.39.*' 'make=4.3-*' 'valgrind=1:3.19.*' \
    && rm -rf /var/lib/apt/lists/*
COPY . /src/valhalla
RUN sh /src/valhalla/docker/build_env.sh /opt/valhalla
ENV PATH=/opt/valhalla/bin:$PATH
WORKDIR /work

FROM python:3.11-slim-bookworm AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends 'git=1:2.39.*' 'openssh-client=1:9.2p1-*' \
    && rm -rf /var/lib/apt/lists/*
COPY --from=builder /opt/valhalla /opt/valhalla
ENV PATH=/opt/valhalla/bin:$PATH VALHALLA_CACHE=/tmp/valhalla
USER 65534
WORKDIR /work
ENTRYPOINT ["valhalla"]
CMD ["--help"]
