# For the head and the workers. From the checkout:
#   docker build --file cluster/Dockerfile --tag raycipe:0.1.0 .
# PyTorch's wheel brings CUDA, and the node's container runtime brings the driver, which must be 580 or later.
FROM python:3.11-slim

# Java is for METEOR, and wget for KubeRay's probes.
RUN apt-get update \
 && apt-get install -y --no-install-recommends default-jre-headless wget \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --uid 1000 raycipe

WORKDIR /opt/raycipe
COPY pyproject.toml constraints.txt README.md ./
COPY models/raycipe_models models/raycipe_models
COPY platform/raycipe platform/raycipe
RUN pip install --no-cache-dir --constraint constraints.txt --editable .
COPY jobs jobs

USER 1000
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver's libraries and tools here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
