"""Point clouds, result messages, files and bags, all without ROS."""
