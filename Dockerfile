ARG BASE_IMAGE=python:3.14-slim

# Every RUN is on the builder's own architecture, so building for another needs no emulation.
FROM --platform=$BUILDPLATFORM $BASE_IMAGE AS builder
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1
# Bytecode goes in one tree, the standard library's too: the base image has none, and a read-only
# container would compile it all again at each start. Hashes, unlike times, survive a COPY.
ENV COMPILE="python -B -X pycache_prefix=/opt/petcd/bytecode -m compileall -q --invalidation-mode checked-hash"

FROM builder AS dependencies
ARG TARGETARCH
COPY requirements/runtime.txt /src/
RUN set -e; \
    machine=$(echo "$TARGETARCH" | sed 's/amd64/x86_64/; s/arm64/aarch64/'); \
    glibc=$(getconf GNU_LIBC_VERSION | cut -d. -f2); \
    pip install --quiet --no-compile --no-deps --only-binary :all: --target /opt/petcd/dependencies \
      $(seq -f "--platform=manylinux_2_%g_$machine" "$glibc" -1 17) \
      --platform "manylinux2014_$machine" --requirement /src/runtime.txt; \
    $COMPILE /opt/petcd/dependencies; \
    $COMPILE -x '/(site-packages|tests?|idlelib|lib2to3|tkinter)/' \
      "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

FROM builder AS project
COPY requirements/dev.txt /src/
RUN pip install --quiet --constraint /src/dev.txt hatchling
COPY pyproject.toml README.md /src/
COPY server /src/server
COPY operator /src/operator
RUN pip install --quiet --no-compile --no-deps --no-build-isolation --target /opt/petcd/lib /src \
    && $COMPILE /opt/petcd/lib \
    && mkdir -p /state/petcd

# Without --platform, Buildah 1.28 and Podman 4.3 reuse the base of the builder, whatever the target.
FROM --platform=$TARGETPLATFORM $BASE_IMAGE
COPY --from=dependencies /opt/petcd /opt/petcd
COPY --from=project /opt/petcd /opt/petcd
COPY --from=project --chown=65532:65532 /state /var/lib
ENV PATH=/opt/petcd/lib/bin:$PATH \
    PYTHONPATH=/opt/petcd/lib:/opt/petcd/dependencies \
    PYTHONPYCACHEPREFIX=/opt/petcd/bytecode \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1
LABEL org.opencontainers.image.title=petcd \
      org.opencontainers.image.description="etcd in Python, and its Kubernetes operator"
USER 65532:65532
WORKDIR /var/lib/petcd
EXPOSE 2379 2380 2381
ENTRYPOINT ["petcd"]
