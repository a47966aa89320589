<!-- The jars that local-broker runs. That script sets kafka.version. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>stream-bandit</groupId>
  <artifactId>local-broker</artifactId>
  <version>1</version>
  <dependencies>
    <!-- Declared first, so that Maven resolves its slf4j-api and not Kafka's older one. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.20</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>${kafka.version}</version>
    </dependency>
  </dependencies>
</project>
