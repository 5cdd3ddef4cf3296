import { deserialize, serialize } from 'node:v8';
import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { tap } from 'rxjs';

export const declaration = declarePart({
  name: 'latest',
  summary:
    "Keeps each key's last tuple for `freshet state get`, and passes every tuple on. It needs no sink after it.",
  options: z.strictObject({}),
});

export function latest<T>(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (): OperatorSpec<T, T, T> => ({
    state: {},
    mayEndBranch: true,
    implementations: {
      // A copy, since a later step may change the tuple in place.
      keep: ({ state }) => tap((value) => state.set(deserialize(serialize(value)) as T)),
    },
  }));
}
