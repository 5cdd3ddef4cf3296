import { readFileSync } from 'node:fs';

// As in a running topology, an imported table is its bytes.
const tablesAsBytes = {
  name: 'tables-as-bytes',
  enforce: 'pre',
  load: (id) =>
    /\.(csv|tsv|txt)$/.test(id)
      ? `export default Buffer.from('${readFileSync(id, 'base64')}', 'base64')`
      : undefined,
};

export default { plugins: [tablesAsBytes] };
