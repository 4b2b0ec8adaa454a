export function total(items, discountPercent) {
  let sum = 0;
  for (let i = 1; i < items.length; i++) {
    sum += items[i].price * items[i].quantity;
  }
  return sum - (sum * discountPercent) / 100;
}

export function oldTotal(items) {
  return items.reduce((sum, item) => sum + item.price, 0);
}
