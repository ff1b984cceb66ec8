<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of the standalone Pulsar broker that `npm run test:pulsar` runs. Nothing is compiled. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <!-- The parent pins the library versions that Pulsar itself ships with. -->
  <parent>
    <groupId>org.apache.pulsar</groupId>
    <artifactId>pulsar</artifactId>
    <version>3.2.3</version>
    <relativePath/>
  </parent>
  <artifactId>edgebridge-test-broker</artifactId>
  <packaging>pom</packaging>
  <!-- The parent names two more repositories. Everything needed is on Maven Central. -->
  <repositories>
    <repository>
      <id>confluent</id>
      <url>file:unused</url>
      <releases><enabled>false</enabled></releases>
      <snapshots><enabled>false</enabled></snapshots>
    </repository>
    <repository>
      <id>maven.restlet.org</id>
      <url>file:unused</url>
      <releases><enabled>false</enabled></releases>
      <snapshots><enabled>false</enabled></snapshots>
    </repository>
  </repositories>
  <dependencies>
    <dependency>
      <groupId>org.apache.pulsar</groupId>
      <artifactId>pulsar-broker</artifactId>
      <version>${project.version}</version>
    </dependency>
  </dependencies>
</project>
