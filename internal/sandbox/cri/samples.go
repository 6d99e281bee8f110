package cri

// Samples is a host with an image for each thing that config/samples/eraser can do with one.
func Samples() State {
	const web = "registry.example/shop/web:1.10.1"
	pinned := Image(40, "registry.example/node/network:2")
	pinned.Pinned = true
	state := NewState(pinned,
		Image(3, "docker.io/library/alpine:3.7"),
		Image(49, "docker.io/library/debian:12"),
		Image(82, "registry.example/shop/web:1.9.0"),
		Image(84, web))
	state.Containers = append(state.Containers, Container("web", web))
	return state
}
