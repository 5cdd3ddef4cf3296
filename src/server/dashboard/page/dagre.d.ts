// The part of dagre that the page and `plan --svg` use.
// Its own types import without extensions, which NodeNext cannot resolve.
declare module '@dagrejs/dagre' {
  export class Graph {
    constructor(options: { compound: boolean });
    setGraph(options: object): void;
    setNode(id: string, size: { width?: number; height?: number }): void;
    setParent(id: string, parent: string): void;
    setEdge(from: string, to: string, label: { width?: number; height?: number; labelpos?: 'c' }): void;
    graph(): { width: number; height: number };
    node(id: string): { x: number; y: number; width: number; height: number };
    edge(from: string, to: string): { x: number; y: number; points: { x: number; y: number }[] };
  }

  export function layout(graph: Graph): void;
}
