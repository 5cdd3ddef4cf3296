// What the measuring process is asked, and what it answers.
import type { Profile, Profiles } from '../../selection/profile.js';
import type { Bundle } from '../../api/bundle.js';
import type { SampleMessage } from '../../api/parts.js';

export interface Sample extends SampleMessage {
  /** When the message arrived, if it was recorded. */
  time?: number;
}

/** How much a pass may spend. */
export interface Effort {
  /** The most messages to take from a simulator, and how long to wait for them. */
  samples: number;
  samplingMs: number;
  /** The time for each implementation, though one tuple is always measured. */
  trialMs: number;
  /** The time for the whole pass. What is not measured by then is left out. */
  limitMs: number;
}

export const QUICK: Effort = { samples: 600, samplingMs: 200, trialMs: 25, limitMs: 60_000 };
export const THOROUGH: Effort = { samples: 5_000, samplingMs: 3_000, trialMs: 750, limitMs: 600_000 };

export interface ProfileOrder {
  bundle: Bundle;
  effort: Effort;
  /** Recorded input, to use in place of the topology's simulator. */
  samples?: Sample[];
  /** A folder that operators may write in. */
  scratchDir: string;
}

export type Finding =
  | { source: string; bytes: number }
  | { step: string; implementation: string; profile: Profile }
  | { problem: string };

export class Findings {
  readonly steps: Profiles = new Map();
  readonly sourceBytes = new Map<string, number>();
  /** Why something could not be measured. */
  readonly problems: string[] = [];

  add(finding: Finding): void {
    if ('problem' in finding) this.problems.push(finding.problem);
    else if ('source' in finding) this.sourceBytes.set(finding.source, finding.bytes);
    else {
      const { step, implementation, profile } = finding;
      this.steps.set(step, new Map(this.steps.get(step)).set(implementation, profile));
    }
  }

  list(): Finding[] {
    return [
      ...[...this.sourceBytes].map(([source, bytes]) => ({ source, bytes })),
      ...[...this.steps].flatMap(([step, profiles]) =>
        [...profiles].map(([implementation, profile]) => ({ step, implementation, profile })),
      ),
      ...this.problems.map((problem) => ({ problem })),
    ];
  }
}
