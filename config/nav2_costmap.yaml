# A Nav2 local costmap that marks what the sct node takes for obstacles. Merge it into your Nav2 parameters.
# Set the raw cloud's topic, and the heights to suit your robot. docs/stacks.md explains the choices.
local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      rolling_window: true
      width: 20
      height: 20
      resolution: 0.1
      plugins: [obstacle_layer, inflation_layer]
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        # Heights are in global_frame, and both the layer and each source apply theirs.
        # The ground is gone already, so the lower limit is one that no slope reaches.
        min_obstacle_height: -100.0
        max_obstacle_height: 2.0
        observation_sources: obstacles raw
        obstacles:
          topic: /sct/obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: -100.0
          max_obstacle_height: 2.0
          obstacle_max_range: 10.0
        # Only a ray that ends beyond a cell clears it, and in the open those rays end on the ground.
        raw:
          topic: /points
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -100.0
          max_obstacle_height: 2.0
          raytrace_max_range: 12.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
        cost_scaling_factor: 3.0
