"""The node and the other users of rclpy."""
