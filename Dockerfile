ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
# What a managed Prometheus needs: --build-arg EXTRAS=sigv4, google, azure or oauth2; or cloud for all.
ARG EXTRAS=
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY autoscaler autoscaler
RUN python -m venv --without-pip /opt/venv \
    && python -m pip --python /opt/venv/bin/python install --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["batch-autoscaler"]
CMD ["run"]
