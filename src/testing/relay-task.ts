import type { TaskSnapshot } from '../api/snapshot.js';
import { Task } from '../runtime/task.js';
import type { Tuple } from '../runtime/tuple.js';

/** Stands in for a source or a buffer, and passes tuples on unchanged. */
export class RelayTask extends Task {
  protected process(tuple: Tuple): void {
    this.emit(tuple.value, tuple);
  }

  protected snapshot(): TaskSnapshot {
    return {};
  }
}
