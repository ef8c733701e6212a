# NOT YET RUN. It follows docs/deployment.md in the official ROS images; `colcon test` includes the launch files.
name: ros
on: [push, pull_request, workflow_dispatch]
permissions: {contents: read}

jobs:
  colcon:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix: {distro: [humble, jazzy, kilted]}
    container: {image: "ros:${{ matrix.distro }}-ros-base", options: --shm-size=2g}
    defaults: {run: {shell: bash}}
    env: {ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST, ROS_DOMAIN_ID: 42}
    steps:
      - uses: actions/checkout@v4
        with: {path: src/sct_ros}
      - name: Install
        run: |
          apt-get update && apt-get install -y python3-venv
          rosdep update --rosdistro "$ROS_DISTRO" && rosdep install --from-paths src --ignore-src -y
          src/sct_ros/scripts/install.sh /opt/venv && source /opt/venv/bin/activate
          export PIP_CONSTRAINT=$PWD/src/sct_ros/constraints.txt
          pip install --index-url https://download.pytorch.org/whl/cpu "torch>=2.9,<2.17"
          pip install "./src/sct_ros[all,train,dask]" hypothesis psutil "pytest>=7,<8" "setuptools>=64" wheel
          pip uninstall -y sct_ros  # its dependencies stay; colcon installs the package
      - name: Build and test
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash" && source /opt/venv/bin/activate
          python -m colcon build && source install/setup.bash
          ros2 run sct_ros sct doctor
          python -m colcon test --event-handlers console_direct+ --return-code-on-test-failure
