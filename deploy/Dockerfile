# From the repository's root: docker build -f deploy/Dockerfile -t stream-bandit:0.1.0 .
FROM python:3.14-slim-trixie AS build
COPY . /src
RUN python -m venv /opt/stream-bandit \
    && /opt/stream-bandit/bin/pip install --no-cache-dir -c /src/constraints.txt "/src[fast]"

FROM python:3.14-slim-trixie
COPY --from=build /opt/stream-bandit /opt/stream-bandit
COPY deploy/compile_kernels.py /opt/stream-bandit/compile_kernels.py
# numba's cache key includes the CPU model. NUMBA_CPU_NAME=generic keeps it valid on every node.
ENV PATH=/opt/stream-bandit/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/stream-bandit \
    NUMBA_CPU_NAME=generic \
    STREAM_BANDIT_HOST=0.0.0.0
# numba ignores a cache that it cannot write to.
RUN useradd --uid 10001 --user-group --create-home bandit \
    && install -d -o bandit -g bandit /var/cache/stream-bandit
USER 10001:10001
WORKDIR /home/bandit
RUN python /opt/stream-bandit/compile_kernels.py
EXPOSE 9464
ENTRYPOINT ["stream-bandit"]
CMD ["run"]
