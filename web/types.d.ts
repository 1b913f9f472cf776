// The shapes that modules share. Those of the API are described by /openapi.json.

declare const Chart: typeof import('chart.js').Chart;

/** An object from the API whose members depend on the item, the report or the role. */
type Row = Record<string, any>;
type Child = Node | string | number | false | null | undefined | Child[];
type Params = Record<string, string | number | boolean | null | undefined>;
type Tone = 'good' | 'warn' | 'bad' | 'info' | 'plain';
type Role = 'admin' | 'clinic' | 'analyst' | 'auditor';

interface Labelled {
  zh: string;
  en: string;
}

interface Field extends Labelled {
  name: string;
  type:
    | 'text'
    | 'number'
    | 'boolean'
    | 'date'
    | 'time'
    | 'code'
    | 'codes'
    | 'group'
    | 'item'
    | 'extra';
  section?: string;
  required: boolean;
  unit?: string;
  min?: number;
  max?: number;
  length?: number;
  codes?: (Labelled & {code: string; alone?: boolean})[];
  members?: Field[];
}

interface Dataset extends Labelled {
  name: string;
  sections: (Labelled & {name: string})[];
  fields: Field[];
}

interface Finding {
  field: string | null;
  code: string;
  message: string;
}

/** Where the reader is: `#/page/part?query`. */
interface Place {
  page: string;
  part: string;
  query: Record<string, string>;
}

interface Column {
  label: string;
  cell: (row: Row) => Child;
  kind?: 'number' | 'main' | 'actions' | 'wide';
}

/** The input for one field. An empty one reads as undefined. */
interface Control {
  element: HTMLElement;
  read: () => any;
  write: (value: any) => void;
}
