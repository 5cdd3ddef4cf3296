// Finds the one record that makes a batch fail. The search narrows the batches after a failure, widens them again
// after successes, and convicts a record that has failed alone often enough.
//
// The caller sends at most `limit` records at a time, in order, and reports each outcome. It must report only failures
// that a record could have caused: the search cannot tell an outage from a poison record.

export interface SearchPolicy {
  /** The failures in a row, with no limit in force, that start the search. */
  failuresToNarrow: number;
  /** The largest limit. Widening beyond it ends the search. */
  maxLimit: number;
  /** What a batch's size is divided by to narrow it, and multiplied by to widen it. */
  factor: number;
  /** The successes that must follow the failure of a batch of this size before the limit is widened. */
  successesToWiden(batchSize: number): number;
  evidenceToConvict: number;
}

export class PoisonRecordSearch {
  constructor(
    private readonly policy: SearchPolicy,
    /** The most records that the next batch may hold. */
    public limit = Infinity,
    /** The weight of the failures since the last success or narrowing. */
    public evidence = 0,
    /** The successes still needed to widen the limit. */
    public successesLeft = 0,
  ) {}

  /** The next record is poison, and should be rejected. */
  get isConvicted(): boolean {
    return this.limit === 1 && this.evidence >= this.policy.evidenceToConvict;
  }

  /** `weight` is how much the failure of a single record counts against that record. */
  onFailure(batchSize: number, weight = 1): void {
    const { failuresToNarrow, maxLimit, factor } = this.policy;
    if (batchSize > 1 && this.limit === Infinity && ++this.evidence < failuresToNarrow) return;
    const earlierEvidence = this.limit === 1 ? this.evidence : 0;
    this.evidence = batchSize === 1 ? earlierEvidence + weight : 0;
    this.limit = Math.min(maxLimit, Math.ceil(batchSize / factor));
    this.successesLeft = Math.max(this.successesLeft, this.policy.successesToWiden(batchSize));
  }

  onSuccess(): void {
    this.clearEvidence();
    if (this.limit === Infinity || --this.successesLeft > 0) return;
    const wider = this.limit * this.policy.factor;
    this.limit = wider > this.policy.maxLimit ? Infinity : wider;
    this.successesLeft = this.limit === Infinity ? 0 : this.policy.successesToWiden(wider);
  }

  /** The suspect was rejected or withdrawn, so its failures must not count against the next record. */
  clearEvidence(): void {
    this.evidence = 0;
  }
}
