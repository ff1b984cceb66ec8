import { readFileSync } from 'node:fs';

const [BEGIN_NODE, END_NODE, PROPERTY, END] = [1, 2, 3, 9];

/** Properties that name other devices, with the property by which those say how many arguments follow. */
const REFERENCES: [RegExp, string?][] = [
  [/^clocks$/, '#clock-cells'],
  [/^resets$/, '#reset-cells'],
  [/^power-domains$/, '#power-domain-cells'],
  [/^phys$/, '#phy-cells'],
  [/^mboxes$/, '#mbox-cells'],
  [/^dmas$/, '#dma-cells'],
  [/(^|-)gpios?$/, '#gpio-cells'],
  [/^(pinctrl-\d|.*-supply|mmc-pwrseq|interrupt-parent|msi-parent|phy-handle|firmware)$/],
];

export class TreeNode {
  readonly path: string;
  readonly parent: TreeNode | undefined;
  readonly properties = new Map<string, Buffer>();

  constructor(name: string, parent: TreeNode | undefined) {
    this.path = parent ? `${parent.path}/${name}` : '';
    this.parent = parent;
  }

  strings(name: string) {
    return this.properties.get(name)?.toString().split('\0').slice(0, -1) ?? [];
  }

  cells(name: string) {
    const bytes = this.properties.get(name) ?? Buffer.alloc(0);
    return Array.from({ length: bytes.length / 4 }, (_, index) => bytes.readUInt32BE(index * 4));
  }

  get isEnabled(): boolean {
    return this.strings('status')[0] !== 'disabled' && (this.parent?.isEnabled ?? true);
  }
}

/** Every node of a flattened device tree. */
export function readTree(file: string) {
  const blob = readFileSync(file);
  const textAt = (offset: number) => blob.toString('latin1', offset, blob.indexOf(0, offset));
  const aligned = (length: number) => (length + 3) & ~3;
  const nodes: TreeNode[] = [];
  let node: TreeNode | undefined;
  for (let at = blob.readUInt32BE(8); blob.readUInt32BE(at) !== END; ) {
    const token = blob.readUInt32BE(at);
    at += 4;
    if (token === BEGIN_NODE) {
      node = new TreeNode(textAt(at), node);
      nodes.push(node);
      at += aligned(textAt(at).length + 1);
    } else if (token === END_NODE) node = node.parent;
    else if (token === PROPERTY) {
      const length = blob.readUInt32BE(at);
      node.properties.set(
        textAt(blob.readUInt32BE(12) + blob.readUInt32BE(at + 4)),
        blob.subarray(at + 8, at + 8 + length),
      );
      at += 8 + aligned(length);
    }
  }
  return nodes;
}

/** A device, the buses that it is on, and all that those need in turn: clocks, pins, power and so on. */
export function withSuppliers(device: TreeNode, nodes: TreeNode[]) {
  const needed = new Set([device]);
  for (const node of needed) {
    if (node.parent?.parent) needed.add(node.parent);
    for (const name of node.properties.keys()) {
      const [pattern, argumentCount] = REFERENCES.find(([pattern]) => pattern.test(name)) ?? [];
      for (const cells = pattern ? node.cells(name) : []; cells.length > 0; ) {
        const handle = cells.shift();
        const supplier = nodes.find((other) => other.cells('phandle')[0] === handle);
        if (!supplier) throw new Error(`${name} of ${node.path} names no node`);
        // The clock controller lists the display ports' clocks as possible sources, and works without them.
        if (!/\/dsi@/.test(supplier.path)) needed.add(supplier);
        cells.splice(0, supplier.cells(argumentCount)[0] ?? 0);
      }
    }
  }
  return [...needed];
}
