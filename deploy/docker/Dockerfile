# From the repository's root: docker build -f deploy/docker/Dockerfile -t mccmon .
FROM python:3.11-slim

# numba ties compiled code to a CPU model. Code for the generic one is valid wherever the image runs.
ENV NUMBA_CPU_NAME=generic \
    NUMBA_CACHE_DIR=/tmp/mccmon-compiled \
    PATH=/opt/mccmon/bin:$PATH

# As `--build-arg PACKAGE='.[aws]'`, it adds what AWS MSK's login needs. `.[postgresql]` adds that driver.
ARG PACKAGE=.
RUN --mount=target=/source \
    python -m venv /opt/mccmon \
    && cd /source \
    && pip install --no-cache-dir "$PACKAGE" \
    && rm -r "$NUMBA_CACHE_DIR"
RUN useradd --uid 10622 --user-group --no-log-init --home-dir /var/lib/mccmon mccmon \
    && install -d -o mccmon -g mccmon /var/lib/mccmon

ENV MCCMON_LISTEN=0.0.0.0:10622 \
    MCCMON_STATE_DIR=/var/lib/mccmon
USER 10622:10622
# Nothing else is written to, so the root file system can be read-only.
VOLUME ["/var/lib/mccmon", "/tmp"]
EXPOSE 10622
ENTRYPOINT ["mccmon"]
CMD ["run", "--config", "/etc/mccmon/mccmon.yaml"]
