/** Children are nodes or text, so nothing from the description is ever read as markup. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties)
  node.append(...children.flat().filter(Boolean))
  return node
}

export function table(rows) {
  return element('table', {}, rows.map((cells) => element('tr', {}, cells.map((cell) => element('td', {}, cell)))))
}
