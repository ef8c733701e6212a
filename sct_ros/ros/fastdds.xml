<?xml version="1.0" encoding="UTF-8"?>
<!-- Room for clouds of several megabytes. The built-in transports stay as they are, so other hosts are
     reached, or kept out by ROS's localhost settings, just as without this profile. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>sct_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="sct" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>sct_shared_memory</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
