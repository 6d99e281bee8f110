// Package fair lets tenants take turns at something scarce.
package fair

import "container/list"

// Priority ranks work. Lower values go first.
type Priority int

const (
	// Immediate is the answer to a call that will not be made again.
	Immediate Priority = iota
	// Urgent is work that somebody is waiting for.
	Urgent
	// Background is work that can wait: retries, polls and clean-up.
	Background
	// Spare is work that only informs: Events and counts.
	Spare
	priorities
)

// lowerTurn is how often one of the lower priorities gets a turn although more
// pressing work waits, so that a stream of one tenant's urgent work cannot starve the rest.
const lowerTurn = 5

// Lanes holds one line of items for each tenant and priority, and serves the
// tenants in rotation. Its zero value is ready; it is not safe for concurrent use.
type Lanes[K comparable, T any] struct {
	rings [priorities]ring[K, T]
	turn  int
	size  int
}

type ring[K comparable, T any] struct {
	order list.List // of *lane, the next to be served in front
	lanes map[K]*lane[K, T]
}

type lane[K comparable, T any] struct {
	tenant K
	items  list.List // of T
	place  *list.Element
}

// Ticket is an item's place in line.
type Ticket[K comparable, T any] struct {
	priority Priority
	lane     *lane[K, T]
	place    *list.Element
}

// Len is the number of items that wait.
func (l *Lanes[K, T]) Len() int { return l.size }

// Push puts item at the end of its tenant's line.
func (l *Lanes[K, T]) Push(tenant K, priority Priority, item T) Ticket[K, T] {
	r := &l.rings[priority]
	line := r.lanes[tenant]
	if line == nil {
		if r.lanes == nil {
			r.lanes = map[K]*lane[K, T]{}
		}
		line = &lane[K, T]{tenant: tenant}
		line.place = r.order.PushBack(line)
		r.lanes[tenant] = line
	}
	l.size++
	return Ticket[K, T]{priority, line, line.items.PushBack(item)}
}

// Remove takes an item that still waits out of its line.
func (l *Lanes[K, T]) Remove(ticket Ticket[K, T]) T {
	item, _ := ticket.lane.items.Remove(ticket.place).(T)
	l.size--
	if ticket.lane.items.Len() == 0 {
		r := &l.rings[ticket.priority]
		r.order.Remove(ticket.lane.place)
		delete(r.lanes, ticket.lane.tenant)
	}
	return item
}

// Pop returns the next item of the next tenant that mayServe admits.
func (l *Lanes[K, T]) Pop(mayServe func(K) bool) (item T, ok bool) {
	order := make([]Priority, 0, priorities)
	for priority := range priorities {
		if l.rings[priority].order.Len() > 0 {
			order = append(order, priority)
		}
	}
	if lower := len(order) - 1; lower > 0 && l.turn%lowerTurn == lowerTurn-1 {
		favoured := 1 + l.turn/lowerTurn%lower
		order[0], order[favoured] = order[favoured], order[0]
	}
	for _, priority := range order {
		r := &l.rings[priority]
		for place := r.order.Front(); place != nil; place = place.Next() {
			line, _ := place.Value.(*lane[K, T])
			if !mayServe(line.tenant) {
				continue
			}
			l.turn++
			r.order.MoveToBack(place)
			return l.Remove(Ticket[K, T]{priority, line, line.items.Front()}), true
		}
	}
	return item, false
}
