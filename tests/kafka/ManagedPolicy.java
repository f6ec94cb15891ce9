import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses what managed services refuse: small segments, long retention and many partitions. */
public class ManagedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("__")) return;
        require(setting(topic, "segment.bytes", Long.MAX_VALUE) >= 52428800, "segment.bytes is too low");
        require(setting(topic, "retention.ms", 0) <= 14 * 86400000L, "retention.ms is too high");
        require(topic.numPartitions() <= 32, "At most 32 partitions are allowed");
    }

    private static long setting(RequestMetadata topic, String key, long otherwise) {
        return Long.parseLong(topic.configs().getOrDefault(key, Long.toString(otherwise)));
    }

    private static void require(boolean holds, String reason) {
        if (!holds) throw new PolicyViolationException(reason);
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
