# For CPUs. From the repository's root: docker build -f deploy/Dockerfile -t lpath-stream .
# It holds the light install. For `fit`, and for bundles that need torch, add: --build-arg INSTALL=full
FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY requirements.lock pyproject.toml LICENSE README.md ./
COPY scripts scripts
COPY lpath_stream lpath_stream
ARG INSTALL=light
ARG EXTRAS=registry
# Both have the locked versions. The full one has torch's build without CUDA, which is a tenth of the size.
RUN grep -E '^[a-z]' requirements.lock | sed 's/ *\\$//' > versions.txt \
    && case "$INSTALL" in \
        light) python scripts/install_light.py /opt/lpath-stream --extras "$EXTRAS" ;; \
        full) python -m venv /opt/lpath-stream \
            && /opt/lpath-stream/bin/pip install --no-cache-dir --no-deps --constraint versions.txt \
                --index-url https://download.pytorch.org/whl/cpu torch \
            && /opt/lpath-stream/bin/pip install --no-cache-dir --constraint versions.txt ".[${EXTRAS}]" ;; \
        *) echo "INSTALL must be light or full, not $INSTALL" >&2 && false ;; \
    esac

FROM python:3.12-slim-bookworm
COPY --from=build /opt/lpath-stream /opt/lpath-stream
RUN useradd --uid 10001 --no-create-home lpath && install -d -o lpath /archive
ENV PATH=/opt/lpath-stream/bin:$PATH HOME=/tmp
USER 10001
EXPOSE 9464
ENTRYPOINT ["lpath-stream"]
CMD ["--help"]
