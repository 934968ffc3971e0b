# For .github/workflows: runs a project's CUDA tests on a runner that has no GPU.
name: CUDA tests
"on": [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:12
    env:
      # A placeholder: put the address at which you keep the wheel of scripts/package.sh.
      WHEEL: https://example.invalid/heddle-0.1.0-py3-none-manylinux_2_36_x86_64.whl
      # The folder of your CMakeLists.txt.
      PROJECT: examples/ci
    steps:
      - name: Install the host's tools
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates cmake g++ git make python3-venv
          python3 -m venv /opt/venv
          echo /opt/venv/bin >> "$GITHUB_PATH"

      - uses: actions/checkout@v4

      - name: Install nvcc
        run: |
          pip install --target /opt/cuda nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 \
            nvidia-nvvm==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85
          ln -s lib /opt/cuda/nvidia/cu13/lib64
          ln -s libcudart.so.13 /opt/cuda/nvidia/cu13/lib/libcudart.so
          echo /opt/cuda/nvidia/cu13/bin >> "$GITHUB_PATH"

      - name: Install Heddle
        run: pip install "$WHEEL"

      - name: Build
        run: |
          cmake -S "$PROJECT" -B build -DCMAKE_CUDA_ARCHITECTURES=80 '-DCMAKE_CUDA_FLAGS=-lineinfo -g'
          cmake --build build --parallel

      - name: Test
        run: heddle run ctest --test-dir build --output-on-failure

      - name: Look for bad accesses and races
        run: heddle check --checks no-leaks --sarif findings.sarif ctest --test-dir build
