# The error rates of a whole centre whose corridors are shared among several daemons. Ratios do not
# add up, so these are made from the counts.
groups:
  - name: crashcast-totals
    rules:
      - record: model:crashcast_crash_error:ratio
        expr: >
          1 - sum by (model, threshold) (crashcast_crash_samples_flagged)
            / on (model) group_left () (sum by (model) (crashcast_crash_samples) > 0)
      - record: model:crashcast_noncrash_error:ratio
        expr: >
          sum by (model, threshold) (crashcast_noncrash_samples_flagged)
            / on (model) group_left () (sum by (model) (crashcast_noncrash_samples) > 0)
      - record: model:crashcast_overall_error:ratio
        expr: >
          (
            sum by (model, threshold) (crashcast_noncrash_samples_flagged - crashcast_crash_samples_flagged)
            + on (model) group_left () sum by (model) (crashcast_crash_samples)
          )
          / on (model) group_left () (sum by (model) (crashcast_crash_samples + crashcast_noncrash_samples) > 0)
