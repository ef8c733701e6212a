<?xml version="1.0" encoding="UTF-8"?>
<!-- For clouds of several megabytes. Input comes by UDP into a large buffer, also from this host: a publisher's own
     shared memory holds 512 KB by default, and overwrites a larger cloud before it is read. Output leaves through
     32 MB of shared memory. The built-in transports stay, so other hosts are reached as without this profile. -->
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
      <defaultUnicastLocatorList>
        <locator><udpv4/></locator>
      </defaultUnicastLocatorList>
      <listenSocketBufferSize>33554432</listenSocketBufferSize>
    </rtps>
  </participant>
</profiles>
